-- The sales whose tickets stay JWTs. A gateway of an earlier release that was left running may have them open, and it
-- would refuse any other ticket, which costs a buyer their place. It cannot open a sale on this schema.
ALTER TABLE deployment ADD jwt_ticket_sales text[] NOT NULL DEFAULT '{}';
UPDATE deployment SET jwt_ticket_sales = ARRAY(SELECT id FROM sales);
