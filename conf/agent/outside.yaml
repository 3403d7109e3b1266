name: outside
