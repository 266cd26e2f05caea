-- Payments are written, and refunds are started, only under their sale's lock.

-- Work to do at or after a moment. A job only names its subject, whose own row says what is left.
CREATE TABLE jobs (
    kind       text COLLATE "C",
    key        text COLLATE "C",
    -- When it is due or, while it runs, when its lease lapses.
    run_at     timestamptz NOT NULL,
    lease      bigint,
    -- Asked for again while it was running.
    again_at   timestamptz,
    -- Runs in a row that failed.
    failures   integer NOT NULL DEFAULT 0,
    last_error text,
    PRIMARY KEY (kind, key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX jobs_due ON jobs (kind, run_at);

-- What needs a person.
CREATE TABLE attention (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind        text COLLATE "C" NOT NULL,
    sale        text COLLATE "C",
    subject     text COLLATE "C" NOT NULL,
    detail      text             NOT NULL,
    first_at    timestamptz      NOT NULL,
    last_at     timestamptz      NOT NULL,
    times       bigint           NOT NULL DEFAULT 1,
    resolved_at timestamptz,
    -- NULL if the cause went away by itself.
    resolved_by text
);
CREATE UNIQUE INDEX attention_open ON attention (kind, subject, coalesce(sale, '')) WHERE resolved_at IS NULL;

-- Who bought, apart from `reservations` so that a hold does not pay for it. Events, receipts and
-- exports all read it from here, so deleting a row erases it everywhere.
CREATE TABLE contacts (
    sale    text COLLATE "C",
    place   bigint,
    -- An object of strings, such as name and email.
    contact jsonb NOT NULL,
    email   text COLLATE "C" GENERATED ALWAYS AS (lower(contact ->> 'email')) STORED,
    PRIMARY KEY (sale, place)
);
CREATE INDEX contacts_email ON contacts (email, sale) WHERE email IS NOT NULL;

-- Money given back. A reservation may have several, up to its total.
CREATE TABLE refunds (
    sale            text COLLATE "C",
    place           bigint,
    number          integer,
    created_at      timestamptz NOT NULL,
    amount          bigint      NOT NULL CHECK (amount >= 0),
    restock         boolean     NOT NULL,
    -- `pending` until the provider has made it. The shop's own refunds have `succeeded` at once.
    status          text        NOT NULL CHECK (status IN ('pending', 'succeeded', 'failed')),
    idempotency_key text,
    provider_id     text COLLATE "C",
    -- As in `payments`.
    round           integer     NOT NULL DEFAULT 0,
    -- When to ask the provider about it next.
    due_at          timestamptz,
    PRIMARY KEY (sale, place, number)
);

CREATE TYPE payment_step AS ENUM ('create', 'authorise', 'await', 'revive', 'capture', 'void', 'repay', 'done');
CREATE TYPE payment_answer AS ENUM ('confirmed', 'declined', 'failed', 'replaced', 'hold_ended', 'already_confirmed');

-- One row for each checkout: the claim on its idempotency key, its saga and its answer. Each has a
-- PaymentIntent of its own, which ends captured or cancelled.
CREATE TABLE payments (
    sale            text COLLATE "C",
    place           bigint,
    attempt         integer,
    reservation     uuid           NOT NULL,
    idempotency_key text           NOT NULL,
    request_hash    bigint         NOT NULL,
    payment_method  text           NOT NULL,
    amount          bigint         NOT NULL,
    currency        text           NOT NULL,
    -- What runs next.
    step            payment_step   NOT NULL,
    -- Rises with every change, so that a gateway which lost its lease cannot store a stale step.
    version         integer        NOT NULL,
    -- Part of the provider's keys. It rises when a key can only replay a failure.
    round           integer        NOT NULL,
    intent          text COLLATE "C",
    -- Set while the buyer has to pass 3-D Secure.
    client_secret   text,
    answer          payment_answer,
    reason          text,
    created_at      timestamptz    NOT NULL,
    updated_at      timestamptz    NOT NULL,
    PRIMARY KEY (sale, place, attempt),
    UNIQUE (sale, place, idempotency_key)
);
CREATE INDEX payments_intent ON payments (intent) WHERE intent IS NOT NULL;
CREATE INDEX payments_unfinished ON payments (sale, created_at) WHERE step <> 'done';

CREATE TYPE event_type AS ENUM ('confirmed', 'expired', 'cancelled', 'refunded', 'sold_out');

-- What the shop is told, numbered without gaps in each sale. A row holds nothing personal: the
-- document is put together from the reservation and its contact when it is sent or read.
CREATE TABLE events (
    seq    bigint,
    at     timestamptz NOT NULL,
    place  bigint,
    -- Of a refund.
    amount bigint,
    type   event_type  NOT NULL,
    sale   text COLLATE "C",
    PRIMARY KEY (sale, seq)
);
CREATE INDEX events_place ON events (sale, place);

CREATE TABLE feeds (
    sale       text COLLATE "C" PRIMARY KEY,
    last_seq   bigint NOT NULL,
    -- Events up to here have their deliveries.
    routed_seq bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- An event on its way to one of the shop's endpoints.
CREATE TABLE deliveries (
    sale       text COLLATE "C",
    seq        bigint,
    endpoint   text COLLATE "C",
    status     text    NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'delivered', 'failed')),
    attempts   integer NOT NULL DEFAULT 0,
    queued_at  timestamptz NOT NULL,
    tried_at   timestamptz,
    last_error text,
    PRIMARY KEY (sale, seq, endpoint),
    FOREIGN KEY (sale, seq) REFERENCES events ON DELETE CASCADE
);
CREATE INDEX deliveries_undelivered ON deliveries (sale, seq) WHERE status <> 'delivered';
