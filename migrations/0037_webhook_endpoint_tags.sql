-- Made from the `token_secret` under which the endpoint was saved. A gateway that lacks that secret, as on a staging
-- copy, does not call the endpoint. If it is NULL, the first gateway to start sets it.
ALTER TABLE webhook_endpoints ADD deployment_tag text;
