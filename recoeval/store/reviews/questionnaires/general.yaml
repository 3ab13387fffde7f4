questions:
  - {ask: Does it meet the request?, low: not at all, high: fully}
  - {ask: Would you be glad to get it?, low: "no", high: very}
marks:
  - {label: Does not belong, on: item}
