// A sale under k6: a rush at the opening, then a steady trickle. People poll as told, leave the line,
// retry, cancel, walk away and pay. It makes a sale of its own, so point it at `rushgate dev` or staging:
//
//   k6 run -e ADMIN_KEY=$(cat .rushgate/admin_key) loadtest/k6.js
//
// BASE_URL, STOCK, and RUSH (arrivals a second) change its size.
import { check, sleep } from 'k6';
import exec from 'k6/execution';
import http from 'k6/http';
import { Counter, Rate, Trend } from 'k6/metrics';

const BASE = __ENV.BASE_URL || 'http://127.0.0.1:8080';
const ADMIN_KEY = __ENV.ADMIN_KEY;
const STOCK = Number(__ENV.STOCK || 1000);
const RUSH = Number(__ENV.RUSH || 300);
const PATIENCE_MS = 60000;

const bought = new Counter('units_bought');
const served = new Rate('calls_served');
const waited = new Trend('wait_in_line', true);

export const options = {
  scenarios: {
    rush: {
      executor: 'ramping-arrival-rate', startRate: RUSH, preAllocatedVUs: RUSH * 5, gracefulStop: '70s',
      stages: [{ target: RUSH, duration: '3s' }, { target: 0, duration: '4s' }],
    },
    trickle: {
      executor: 'constant-arrival-rate', rate: Math.ceil(RUSH / 30), duration: '15s', startTime: '5s',
      preAllocatedVUs: Math.ceil(RUSH / 30) * 16, gracefulStop: '70s',
    },
  },
  thresholds: {
    // Counted from what buyers were told, so it does not rest on the gateway's own books.
    units_bought: [`count<=${STOCK}`, 'count>0'],
    checks: ['rate==1'],
    calls_served: ['rate>0.99'],
    dropped_iterations: ['count==0'],
    'http_req_duration{name:reserve}': ['p(99)<250'],
  },
};

// A refusal is an answer.
http.setResponseCallback(http.expectedStatuses({ min: 200, max: 299 }, 409));

// Repeats a call, unchanged, until its outcome is known.
function call(name, method, path, bearer, body, key) {
  const headers = { 'Content-Type': 'application/json' };
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
  if (key) headers['Idempotency-Key'] = key;
  for (let attempt = 0; attempt < 30; attempt++) {
    const response = http.request(method, BASE + path, body && JSON.stringify(body), { headers, tags: { name } });
    const answered = response.status > 0 && response.status < 500 && response.status !== 429;
    served.add(answered);
    if (answered) return { status: response.status, body: response.body ? response.json() : {} };
    sleep(Number(response.headers['Retry-After'] || 1));
  }
  exec.test.abort(`${name} keeps failing`);
}

export function setup() {
  const sale = `k6-${Date.now()}`;
  const items = [{ sku: 'ticket', price: '50.00', stock: STOCK }];
  const made = call('setup', 'PUT', `/v1/admin/sales/${sale}`, ADMIN_KEY, { currency: 'EUR', hold_seconds: 8, items });
  if (made.status !== 201) exec.test.abort(`cannot make the sale: ${made.body.detail}`);
  return { sale };
}

// Gives the hold and the ticket, or nothing if the visit ended without one.
function getHold(sale) {
  const queue = `/v1/sales/${sale}/queue`;
  const began = Date.now();
  let place = call('join', 'POST', queue).body;
  while (place.sale_state !== 'sold_out' && Date.now() - began < PATIENCE_MS) {
    if (place.status === 'admitted') {
      waited.add(Date.now() - began);
      const key = crypto.randomUUID();
      const reserve = () => call('reserve', 'POST', `/v1/sales/${sale}/reservations`, place.admission_token,
        { items: [{ sku: 'ticket', quantity: 1 }] }, key);
      const hold = reserve();
      if (hold.status === 201) {
        if (Math.random() < 0.1) check(reserve(), { 'a retry gets the same hold': (again) => again.body.id === hold.body.id });
        return { id: hold.body.id, ticket: place.ticket };
      }
    } else if (Math.random() < 0.01) {
      break;
    }
    sleep((place.poll_after_ms || 1000) / 1000);
    place = call('poll', place.status === 'expired' ? 'POST' : 'GET', queue, place.ticket).body;
  }
  call('leave', 'DELETE', queue, place.ticket);
  return null;
}

export default function ({ sale }) {
  const hold = getHold(sale);
  if (!hold) return;
  sleep(0.5 + Math.random() * 2);
  const choice = Math.random();
  if (choice < 0.05) return;
  if (choice < 0.1) {
    call('cancel', 'POST', `/v1/sales/${sale}/reservations/${hold.id}/cancel`, hold.ticket);
    return;
  }
  const paid = call('confirm', 'POST', `/v1/admin/sales/${sale}/reservations/${hold.id}/confirm`, ADMIN_KEY,
    { payment_reference: hold.id });
  if (check(paid, { 'a hold that is paid in time is confirmed': (answer) => answer.status === 200 })) bought.add(1);
}

export function teardown({ sale }) {
  const [item] = call('teardown', 'GET', `/v1/admin/sales/${sale}`, ADMIN_KEY).body.items;
  check(item, { 'the ledger is not oversold': ({ held, sold }) => held + sold <= STOCK });
}
