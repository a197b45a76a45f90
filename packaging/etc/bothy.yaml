# The settings of bothy.service, which share/doc/bothy/docs/settings.md lists.
# After a change: systemctl restart bothy

# Plain HTTP: put a TLS proxy in front before you listen beyond loopback.
listen: 127.0.0.1:8787
