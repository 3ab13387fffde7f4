questions:
  - {ask: Does it suit the seeds?, low: not at all, high: very well}
  - {ask: Is it repetitive?, low: not at all, high: very}
  - {ask: Did it turn up something new?, low: nothing, high: a lot}
  - {ask: Would you play on?, low: "no", high: gladly}
marks:
  - {label: Jarring step, on: step}
  - {label: Don't know it, on: item}
