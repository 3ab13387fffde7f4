"""Files and bytes: readers whose errors name the place, safe writes, and git."""
