"""The neural networks, each written once, and the two engines that run them."""
