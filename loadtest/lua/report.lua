-- For wrk: ends its output with one line of JSON.
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"seconds":%f,"answered":%d,"refused":%d,"failed":%d,"p50_ms":%f,"p99_ms":%f}',
    summary.duration / 1e6, summary.requests, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
