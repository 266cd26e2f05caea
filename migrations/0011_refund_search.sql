-- Every search by a payment's id looks here too.
CREATE INDEX refunds_provider ON refunds (provider_id) WHERE provider_id IS NOT NULL;
