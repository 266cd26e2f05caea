-- Lock in this order: the sale's row, its reservations, its inventory.

-- Names this database's keys in Redis, so that two deployments can share one Redis.
CREATE TABLE deployment (
    namespace text NOT NULL
);
INSERT INTO deployment VALUES ('rushgate:' || left(gen_random_uuid()::text, 8));

CREATE TABLE sales (
    id           text COLLATE "C" PRIMARY KEY,
    version      bigint  NOT NULL,
    settings     jsonb   NOT NULL,
    paused       boolean NOT NULL,
    rate_version bigint  NOT NULL,
    -- What was edited by other means since a file was last applied.
    live_edits   text[]  NOT NULL DEFAULT '{}',
    -- The sum of total - sold over its inventory.
    unsold       bigint  NOT NULL,

    -- Whether Redis should hold the sale, and which load of it.
    loaded       boolean NOT NULL DEFAULT false,
    epoch        bigint  NOT NULL DEFAULT 0,
    -- The last journal entry taken: its number, and the random id that the next one links to.
    journal_seq  bigint  NOT NULL DEFAULT 0,
    journal_link text    NOT NULL DEFAULT '',
    -- The number of the last return written.
    returns_seq  bigint  NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
CREATE INDEX sales_loaded ON sales (id) WHERE loaded;

-- The right to seal a sale. Apart from `sales`, so that it can be renewed during a long edit.
CREATE TABLE leases (
    sale       text COLLATE "C" PRIMARY KEY REFERENCES sales ON DELETE CASCADE,
    holder     text        NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE items (
    sale     text COLLATE "C",
    sku      text COLLATE "C",
    name     text,
    price    bigint NOT NULL CHECK (price >= 0),
    position bigint NOT NULL,
    PRIMARY KEY (sale, sku)
);

-- One row for each stock cell. Goods have the night 0001-01-01.
CREATE TABLE inventory (
    sale     text COLLATE "C",
    sku      text COLLATE "C",
    night    date,
    total    integer NOT NULL,
    -- Held plus sold.
    reserved integer NOT NULL DEFAULT 0,
    sold     integer NOT NULL DEFAULT 0,
    price    bigint CHECK (price >= 0),
    PRIMARY KEY (sale, sku, night),
    CONSTRAINT never_oversold CHECK (reserved >= 0 AND reserved <= total),
    CONSTRAINT sold_was_reserved CHECK (sold >= 0 AND sold <= reserved)
) WITH (fillfactor = 80);

CREATE TYPE reservation_status AS ENUM ('held', 'paying', 'confirmed', 'cancelled', 'expired', 'refunded', 'rejected');

-- One row for each hold. Every hold pays for every index here, so the key is the only full one:
-- the id contains the place, and deadlines have their own table.
CREATE TABLE reservations (
    place             bigint             NOT NULL,
    created_at        timestamptz        NOT NULL,
    expires_at        timestamptz        NOT NULL,
    total             bigint             NOT NULL,
    -- A hash of the request, then the place.
    id                uuid               NOT NULL,
    status            reservation_status NOT NULL,
    units             integer            NOT NULL,
    -- How often a late payment has taken its stock again.
    revivals          integer            NOT NULL DEFAULT 0,
    -- Whether a payment has had its one extension of the deadline.
    extended          boolean            NOT NULL DEFAULT false,
    -- Whether a refund put its stock on sale again.
    restocked         boolean            NOT NULL DEFAULT false,
    sale              text COLLATE "C"   NOT NULL,
    buyer             text COLLATE "C"   NOT NULL,
    idempotency_key   text               NOT NULL,
    items             jsonb              NOT NULL,
    reference         text COLLATE "C",
    payment_reference text COLLATE "C",
    -- What happened after it was taken.
    history           jsonb,
    PRIMARY KEY (sale, place)
);

-- Holds to look at once a moment has passed, many to a row.
CREATE TABLE deadlines (
    sale   text COLLATE "C" NOT NULL,
    due_at timestamptz      NOT NULL,
    places bigint[]         NOT NULL
);
-- Compressing a list that is read once costs more than it saves.
ALTER TABLE deadlines ALTER places SET STORAGE EXTERNAL;
CREATE INDEX deadlines_due ON deadlines (due_at);

-- Stock that the ledger has given back and Redis has yet to hear of, numbered without gaps.
CREATE TABLE returns (
    sale    text COLLATE "C",
    seq     bigint,
    content jsonb NOT NULL,
    PRIMARY KEY (sale, seq)
);
