# What Redis gives a script.
base: lua51
globals:
  redis: { any: true }
  cjson: { any: true }
  KEYS: { any: true }
  ARGV: { any: true }
