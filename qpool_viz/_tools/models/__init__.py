"""Read the pools of a model file, predict what each runtime makes of them, and repair them."""
