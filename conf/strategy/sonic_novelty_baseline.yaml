# The oracle with weights sonic 0.8 and novelty 0.2.
type: sonic_novelty_baseline
