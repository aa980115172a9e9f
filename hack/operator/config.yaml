# Where to work. The operator needs a RoleBinding in each.
namespaces:
  - garden
# Which cacti to tend, as for kubectl --selector. The default is all.
selector: care!=manual
# How often to look at each one again. The default, 0, is never.
resync: 10m
