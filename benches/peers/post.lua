wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open("review.json"):read("*a")

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self, share: number): integer}
function done(summary, latency)
  local failures = 0
  for _, count in pairs(summary.errors) do failures = failures + count end
  print(summary.requests .. " " .. summary.duration .. " " .. latency:percentile(99) .. " " .. failures)
end
