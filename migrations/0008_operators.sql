CREATE TYPE operator_role AS ENUM ('admin', 'read_only');

CREATE TABLE operators (
    name            text COLLATE "C" PRIMARY KEY,
    role            operator_role NOT NULL,
    password_hash   text NOT NULL,
    password_set_at timestamptz NOT NULL
);

-- A cookie counts only while its row is here, so signing out ends it on every gateway.
CREATE TABLE operator_sessions (
    id               uuid PRIMARY KEY,
    operator         text COLLATE "C" NOT NULL REFERENCES operators ON DELETE CASCADE,
    expires_at       timestamptz NOT NULL,
    -- It may then do nothing but set a new one.
    password_expired boolean NOT NULL
);

-- Sign-ins that have not succeeded, for any name, so that a lock does not show which names exist.
-- The name is hashed, since passwords get typed into that field.
CREATE TABLE sign_in_attempts (
    name_hash  bytea PRIMARY KEY,
    attempts   integer NOT NULL,
    forgotten_at timestamptz NOT NULL
);
CREATE INDEX sign_in_attempts_forgotten ON sign_in_attempts (forgotten_at);

-- Who changed what. It holds nothing about buyers, so an erasure need not touch it.
CREATE TABLE change_log (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL,
    via     text NOT NULL,
    who     text NOT NULL,
    action  text NOT NULL,
    sale    text COLLATE "C",
    subject text COLLATE "C",
    changes jsonb NOT NULL,
    -- Changes beyond those listed.
    more    bigint NOT NULL
);
CREATE INDEX change_log_sale ON change_log (sale, id);
CREATE INDEX change_log_subject ON change_log (subject) WHERE subject IS NOT NULL;

CREATE TABLE alerts (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL,
    topic  text COLLATE "C" NOT NULL,
    sale   text COLLATE "C",
    text   text NOT NULL,
    -- The chats whose message it has yet to go into.
    unsent text[] NOT NULL DEFAULT '{slack,line}'
);
CREATE INDEX alerts_at ON alerts (at);

-- Each chat's pace over all gateways, and the message that it has not yet accepted.
CREATE TABLE chats (
    name        text PRIMARY KEY,
    next_at     timestamptz NOT NULL DEFAULT 'epoch',
    message     text,
    retry_key   uuid,
    composed_at timestamptz
);
INSERT INTO chats (name) VALUES ('slack'), ('line');

-- Running totals, so that no page counts reservations. They ride on updates that the row gets anyway.
ALTER TABLE sales
    ADD holds bigint NOT NULL DEFAULT 0,
    -- Reservations that are confirmed or refunded, and the sum of their totals.
    ADD orders bigint NOT NULL DEFAULT 0,
    ADD takings numeric NOT NULL DEFAULT 0;

-- For search. A new hold enters none of these: while it is held, `deadlines` leads to it.
CREATE INDEX reservations_status ON reservations (sale, status, place) WHERE status <> 'held';
CREATE INDEX reservations_reference ON reservations (reference) WHERE reference IS NOT NULL;
CREATE INDEX reservations_payment ON reservations (payment_reference) WHERE payment_reference IS NOT NULL;
-- A guest's name holds their first place, so that reservation needs no entry.
CREATE INDEX reservations_buyer ON reservations (buyer) WHERE status <> 'held' AND buyer <> 'guest:' || place::text;

CREATE INDEX refunds_pending ON refunds (sale) WHERE status = 'pending';

-- A sale over all gateways, for each second in which something happened in it.
CREATE TABLE samples (
    at        timestamptz,
    waiting   bigint NOT NULL,
    available bigint NOT NULL,
    held      bigint NOT NULL,
    holds     bigint NOT NULL,
    orders    bigint NOT NULL,
    rate      float8 NOT NULL,
    admitted  float8 NOT NULL,
    p99_ms    float8 NOT NULL,
    lag_ms    bigint NOT NULL,
    reserves  bigint NOT NULL,
    errors    bigint NOT NULL,
    -- No foreign key: checking one would lock the busiest row there is.
    sale      text COLLATE "C",
    PRIMARY KEY (sale, at)
);

-- The erasure of a whole sale's personal details, and how far it has got.
CREATE TABLE erasures (
    sale        text COLLATE "C" PRIMARY KEY REFERENCES sales ON DELETE CASCADE,
    next_place  bigint NOT NULL,
    finished_at timestamptz
);
