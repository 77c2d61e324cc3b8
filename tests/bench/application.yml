# What the benchmark tunes.
resilience4j.circuitbreaker.instances.payments:
  slidingWindowType: TIME_BASED
  slidingWindowSize: 10
  failureRateThreshold: 50
  waitDurationInOpenState: 30s
resilience4j.timelimiter.instances.payments.timeoutDuration: 2s
