-- What a sale's line must remember when Redis does not. It is written a moment behind Redis.
CREATE TABLE lines (
    sale     text COLLATE "C" PRIMARY KEY REFERENCES sales ON DELETE CASCADE,
    -- How many times a gateway has begun to issue places in it.
    issuers  bigint      NOT NULL DEFAULT 0,
    -- The last arrival, and the furthest rank admitted.
    arrived  bigint      NOT NULL DEFAULT 0,
    front    bigint      NOT NULL DEFAULT 0,
    -- Turns up to this rank are over: it was the front when the line was last deserted.
    closed   bigint      NOT NULL DEFAULT 0,
    saved_at timestamptz NOT NULL DEFAULT 'epoch'
);

-- The latest place of each buyer who could ask for a second one, under a hash of their name.
CREATE TABLE line_buyers (
    sale  text COLLATE "C" REFERENCES sales ON DELETE CASCADE,
    buyer text COLLATE "C",
    place bigint NOT NULL,
    PRIMARY KEY (sale, buyer)
);

-- The shuffle of those who arrived before an opening.
CREATE TABLE draws (
    sale     text COLLATE "C" REFERENCES sales ON DELETE CASCADE,
    number   bigint GENERATED ALWAYS AS IDENTITY,
    seed     bytea  NOT NULL,
    -- It covers `size` arrivals from `first` on. Both of the last two are set at the opening.
    first    bigint NOT NULL,
    size     bigint,
    opens_at timestamptz,
    PRIMARY KEY (sale, number)
);
CREATE UNIQUE INDEX draws_pending ON draws (sale) WHERE size IS NULL;
