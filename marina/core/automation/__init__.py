"""What a model says about its automated tasks: codelets, their order, and loops."""
