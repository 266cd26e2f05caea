-- `total` leaves out the rooms that are out of service, so the ledger's CHECK guards them too.
ALTER TABLE inventory
    ADD out_of_service integer  NOT NULL DEFAULT 0,
    ADD min_stay       smallint NOT NULL DEFAULT 1,
    ADD stop_sell      boolean  NOT NULL DEFAULT false;

-- Finds all the room types of a few nights in one descent. Goods are not in it, and a booking changes
-- none of its columns.
CREATE INDEX inventory_nights ON inventory (sale, night) WHERE night >= '2000-01-01';

ALTER TABLE sales ADD limit_undecided boolean NOT NULL DEFAULT false;

-- One row for each published sale with nights. It follows from the sale's definition and is written
-- with it, never by a booking, so holds pay for none of these indexes.
CREATE TABLE hotels (
    sale          text COLLATE "C" PRIMARY KEY REFERENCES sales ON DELETE CASCADE,
    name          text,
    address       text,
    name_words    tsvector NOT NULL,
    words         tsvector NOT NULL,
    -- Longitude, then latitude.
    position      point,
    currency      text     NOT NULL,
    -- Minor units in one unit of the currency.
    minor_units   integer  NOT NULL,
    timezone      text     NOT NULL,
    opens_at      timestamptz,
    closes_at     timestamptz,
    first_night   date     NOT NULL,
    last_night    date     NOT NULL,
    -- Over all its nights.
    highest_price bigint   NOT NULL,
    most_rooms    bigint   NOT NULL,
    -- Its room types, in the sale's order: their own price, and the lowest of any of their nights.
    skus          text[] COLLATE "C" NOT NULL,
    names         text[]   NOT NULL,
    prices        bigint[] NOT NULL,
    lowest_prices bigint[] NOT NULL
);
CREATE INDEX hotels_words ON hotels USING gin (words);
CREATE INDEX hotels_position ON hotels USING gist (position);
