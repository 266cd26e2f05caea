#!/bin/bash
# Runs schemathesis against a `rushgate dev` of its own, and fails on a 5xx or an answer that breaks the document.
set -euo pipefail
program=${PROGRAM:-$(dirname "$(realpath "$0")")/../target/debug/rushgate}
folder=$(mktemp -d)
chmod 755 "$folder"
cd "$folder"
RUSHGATE_LISTEN=127.0.0.1:0 RUSHGATE_LIMITS__PER_ADDRESS_PER_SECOND=0 "$program" dev >dev.log 2>&1 &
gateway=$!
trap 'kill $gateway; wait $gateway; grep -E "ERROR|panicked" dev.log || true; rm -rf "$folder"' EXIT
until grep -q 'audit demo' dev.log; do
    kill -0 $gateway
    sleep 0.2
done
base=$(grep -o -m 1 'http://127.0.0.1:[0-9]*' dev.log)

# Real ids let the calls past "not found". A made-up probe_url would be called, so none is sent.
cat >schemathesis.toml <<END
hooks = "hooks"
[parameters]
"path.sale" = "demo"
END
cat >hooks.py <<END
import schemathesis

@schemathesis.hook
def filter_case(context, case):
    return "probe_url" not in repr(case.body)
END
PYTHONPATH="$folder:${PYTHONPATH:-}" no_proxy='*' schemathesis run "$base/openapi.json" \
    --header "Authorization: Bearer $(cat .rushgate/admin_key)" --phases examples,fuzzing --max-examples "${EXAMPLES:-100}" \
    --checks not_a_server_error,content_type_conformance,response_schema_conformance --max-redirects 0 \
    --suppress-health-check all --seed 1
