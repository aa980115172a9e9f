# Where to work. The operator needs a RoleBinding in each.
namespaces:
  - garden
# Or, in place of the list, follow the namespaces that have a label.
# namespaceSelector: garden.example.com/tenant=true
# Which cacti to tend, as for kubectl --selector. The default is all.
selector: care!=manual
# How often to look at each one again. The default, 0, is never.
resync: 10m
