// E2B's JavaScript SDK, unmodified. It needs the variables that `bothy env` prints.
import { Sandbox } from "e2b";

const sandbox = await Sandbox.create();
try {
  await sandbox.files.write("hello.py", "print(6 * 7)");
  const { stdout } = await sandbox.commands.run("python3 hello.py");
  process.stdout.write(stdout);
} finally {
  await sandbox.kill();
}
