"""pages.py URL BOTHY: the console and the lab are served whole, and the lab gives its source."""

import io
import json
import re
import subprocess
import sys
import tarfile
import urllib.request

url, bothy = sys.argv[1:]
browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())


def fetch(path, body=None):
    headers = {"Origin": url, "Content-Type": "application/json"}
    data = body and json.dumps(body).encode()
    with browser.open(urllib.request.Request(url + path, data, headers), timeout=60) as reply:
        return reply.read()


for page in ("/", "/lab"):
    (script,) = re.findall(r'<script [^>]*src="([^"]+)"', fetch(page).decode())
    assert len(fetch(script)) > 10_000, script
    print(f"{page} is served, with {script}")

event = json.loads(subprocess.check_output([bothy, "lab", "create", "--name", "Trial", "--json"]))
fetch("/lab/api/enter", {"code": event["code"]})
with tarfile.open(fileobj=io.BytesIO(fetch("/lab/api/downloads/service"))) as archive:
    names = {name.split("/", 2)[2] for name in archive.getnames()}
wanted = {"scripts/start", "src/repair/judge.c", "web/package-lock.json", "defaults/policy.json"}
assert wanted <= names, wanted - names
print(f"the lab's source export has {len(names)} files")
