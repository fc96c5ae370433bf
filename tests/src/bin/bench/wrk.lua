-- Ends wrk's output with a line of JSON. With no `response` function, wrk keeps no bodies.
function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"bytes": %.0f, "microseconds": %.0f, "errors": %d}',
    summary.bytes,
    summary.duration,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
