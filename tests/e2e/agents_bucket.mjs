// Mounts a bucket through the published client's manifest. Run by test_agents_clients.py.
import assert from "node:assert/strict";
import {
  CloudflareBucketMountStrategy,
  CloudflareSandboxClient,
} from "@openai/agents-extensions/sandbox/cloudflare";

const [endpointUrl, bucket, accessKeyId, secretAccessKey] = process.argv.slice(2);
const data = {
  type: "s3_mount",
  endpointUrl,
  bucket,
  accessKeyId,
  secretAccessKey,
  prefix: "js",
  readOnly: false,
  mountStrategy: new CloudflareBucketMountStrategy(),
};
const session = await new CloudflareSandboxClient({
  workerUrl: process.env.BOTHY_URL,
  apiKey: process.env.BOTHY_API_KEY,
}).create({ manifest: { entries: { data } } });
try {
  assert.match(await session.execCommand({ cmd: "tr a-z A-Z < data/in > data/out" }), /code 0/);
} finally {
  await session.close();
}
console.log("done");
