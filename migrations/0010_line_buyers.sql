-- Checking this key cost more than writing the row, and locked the sale's row for each signed join.
ALTER TABLE line_buyers DROP CONSTRAINT line_buyers_sale_fkey;
