"""The contracts: config, events, outputs, stored data and signatures."""
