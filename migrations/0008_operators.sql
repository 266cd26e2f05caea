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
