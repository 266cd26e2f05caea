-- Lock in this order: a watch or the ledger's rows, then bookings, attention, jobs.

CREATE TABLE watches (
    id       text COLLATE "C" PRIMARY KEY,
    version  bigint NOT NULL,
    supplier text COLLATE "C" NOT NULL,
    rule     jsonb  NOT NULL
);

-- Each property of each watch. They are polled one by one, so that one that fails stops no other.
CREATE TABLE watched (
    watch     text COLLATE "C" REFERENCES watches ON DELETE CASCADE,
    property  text COLLATE "C",
    polled_at timestamptz,
    problem   text,
    PRIMARY KEY (watch, property)
) WITH (fillfactor = 70);
CREATE INDEX watched_property ON watched (property);

-- The most stock that a room has been seen to have for a stay.
CREATE TABLE peaks (
    check_in  date,
    check_out date,
    supplier  text COLLATE "C",
    property  text COLLATE "C",
    guests    integer,
    room      text COLLATE "C",
    peak      bigint NOT NULL,
    PRIMARY KEY (check_in, check_out, supplier, property, guests, room)
);

-- A room booked at a supplier, and its saga. It copies what it needs of its watch, and outlives it.
CREATE TABLE bookings (
    -- Also the reference that the supplier knows it by.
    id              uuid PRIMARY KEY,
    watch           text COLLATE "C" NOT NULL,
    supplier        text COLLATE "C" NOT NULL,
    property        text COLLATE "C" NOT NULL,
    room            text COLLATE "C" NOT NULL,
    check_in        date        NOT NULL,
    check_out       date        NOT NULL,
    guests          integer     NOT NULL,
    sale            text COLLATE "C" NOT NULL,
    sku             text COLLATE "C" GENERATED ALWAYS AS ('booking-' || id::text) STORED,
    markup_percent  float8      NOT NULL,
    margin_days     integer     NOT NULL,
    -- How long its room is left alone if it fails.
    pause_seconds   integer     NOT NULL,
    -- The terms as polled, then as completed.
    currency        text        NOT NULL,
    cost            bigint      NOT NULL,
    deadline        timestamptz NOT NULL,
    -- What it is listed at, or was sold for.
    price           bigint,

    -- What runs next.
    step            text        NOT NULL DEFAULT 'application',
    -- Rises with every step, so that a gateway which lost its lease cannot store a stale one.
    version         integer     NOT NULL DEFAULT 0,
    application     text,
    -- Why it is being undone.
    failure         text,
    -- The kind of its open entry in `attention`.
    alarm           text,
    cancel_asked_at timestamptz,
    -- Follows the ledger, in the ledger's own transaction.
    sold            boolean     NOT NULL DEFAULT false,
    status          text GENERATED ALWAYS AS (CASE
                        WHEN sold THEN 'sold'
                        WHEN step IN ('cancelled', 'failed') THEN step
                        WHEN listed_at IS NULL THEN 'booking'
                        ELSE 'listed' END) STORED,

    created_at      timestamptz NOT NULL,
    -- Since when the supplier has, or may have, completed it.
    booked_at       timestamptz,
    listed_at       timestamptz,
    sold_at         timestamptz,
    -- Set once it is cancelled or has failed. A sold one never ends, as a refund can bring it back.
    ended_at        timestamptz,
    blocks_until    timestamptz,
    CONSTRAINT never_both CHECK (NOT (sold AND step IN ('cancel', 'cancelled')))
);
CREATE UNIQUE INDEX bookings_no_duplicate ON bookings (supplier, property, check_in, check_out, room) WHERE ended_at IS NULL;
CREATE INDEX bookings_room ON bookings (supplier, property, check_in, check_out, room);
CREATE UNIQUE INDEX bookings_sku ON bookings (sku);
CREATE INDEX bookings_watch ON bookings (watch, id);
CREATE INDEX bookings_property ON bookings (property, id);
CREATE INDEX bookings_holdings ON bookings (watch) WHERE ended_at IS NULL AND NOT sold;
CREATE INDEX bookings_daily ON bookings (watch, booked_at);

CREATE TABLE booking_history (
    booking uuid REFERENCES bookings ON DELETE CASCADE,
    number  bigint GENERATED ALWAYS AS IDENTITY,
    at      timestamptz NOT NULL,
    step    text        NOT NULL,
    note    text        NOT NULL,
    -- What the supplier said, word for word.
    answer  text,
    PRIMARY KEY (booking, number)
);

-- The ledger knows nothing of bookings, so two triggers tie a booking to its item. Taking a hold
-- sets neither `sold` nor `total`, and fires neither.

-- A sale, a restock or the end of a hold wakes the booking's saga, as `platform::enqueue` would.
CREATE FUNCTION follow_resale() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    WITH booking AS (
        UPDATE bookings SET sold = new.sold > 0,
            price = CASE WHEN new.sold > old.sold
                THEN (SELECT price FROM items WHERE sale = new.sale AND sku = new.sku) ELSE price END
        WHERE sku = new.sku AND sale = new.sale RETURNING supplier, id
    )
    INSERT INTO jobs AS j (kind, key, run_at) SELECT 'booking:' || supplier, id::text, 'epoch' FROM booking
    ON CONFLICT (kind, key) DO UPDATE SET
        run_at = CASE WHEN j.lease IS NULL THEN excluded.run_at ELSE j.run_at END,
        again_at = CASE WHEN j.lease IS NOT NULL THEN excluded.run_at END;
    RETURN NULL;
END $$;
CREATE TRIGGER follow_resale AFTER UPDATE OF sold ON inventory FOR EACH ROW
    WHEN (new.sku LIKE 'booking-%' AND (new.sold, new.reserved) <> (old.sold, old.reserved))
    EXECUTE FUNCTION follow_resale();

-- Neither an edit, an import nor a gateway that lost its lease can put a withdrawn room back on
-- sale, or make two of one, except in a rehearsal. The state RG422 reaches the caller as
-- `invalid_request`.
CREATE FUNCTION guard_resale() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    booking bookings;
BEGIN
    SELECT * INTO booking FROM bookings WHERE sku = new.sku FOR SHARE;
    IF FOUND AND (new.total > 1 OR new.night <> '0001-01-01' OR new.sale <> booking.sale
                  OR booking.step NOT IN ('list', 'listed', 'sold', 'kept')) THEN
        RAISE '`%` is one room booked at a supplier: its stock is at most 1, in the sale `%`, and 0 once withdrawn',
            new.sku, booking.sale USING ERRCODE = 'RG422', COLUMN = 'items';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER guard_listing AFTER INSERT ON inventory FOR EACH ROW
    WHEN (new.sku LIKE 'booking-%' AND new.total > 0 AND new.sale NOT LIKE 'rehearsal--%')
    EXECUTE FUNCTION guard_resale();
CREATE TRIGGER guard_restocking AFTER UPDATE OF total ON inventory FOR EACH ROW
    WHEN (new.sku LIKE 'booking-%' AND new.total > old.total) EXECUTE FUNCTION guard_resale();
