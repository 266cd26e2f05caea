-- Lock after the ledger's rows, in this order: payments, feeds, attention, jobs.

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
    PRIMARY KEY (sale, place, number)
);
