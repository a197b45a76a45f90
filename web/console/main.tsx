import "../ui/theme.css";
import "../ui/components.css";
import "./console.css";
import { render } from "preact";
import type { Message } from "../ui/blocks";
import { call, credential, explain, get, type Identity, openSession, Refusal } from "./api";
import { Dialog } from "./dialog";
import { Layout } from "./layout";
import { SignIn } from "./signin";

const SIGN_OUT_WAIT_MS = 30_000;
const ENDED: Message = {
  tone: "warn",
  title: "You have been signed out.",
  text: "A session ends after 12 hours, or when its key is revoked.",
};
const SPENT_LINK = "A link works once, and not for long. Run “bothy console” for another.";
const WRONG_KEY = "This server has no such key. Check that all of it was copied.";

const root = document.getElementById("page") as HTMLElement;
let me: Identity | null = null;
let greeting: Message | null = null;
/** A link that came while somebody was signed in. It may be a stranger's, so they are asked. */
let offered: string | null = null;

function draw(): void {
  if (!me) {
    render(<SignIn greeting={greeting} onKey={(key) => signIn(key, WRONG_KEY)} />, root);
    return;
  }
  const link = offered;
  const decline = () => {
    offered = null;
    draw();
  };
  render(
    <>
      <Layout key={me.key_id} me={me} onSignOut={signOut} />
      {link && (
        <Dialog
          title="Use this sign-in link?"
          action="Use the link"
          onSubmit={() => signIn(link, SPENT_LINK)}
          onClose={decline}
        >
          <p>
            You are already signed in, as {me.operator ? "the operator" : me.tenant}. With the link
            you would work as whoever made it, and they could see that work.
          </p>
        </Dialog>
      )}
    </>,
    root,
  );
}

function leave(why: Message | null): void {
  me = null;
  offered = null;
  greeting = why;
  draw();
}

/** Shows the console as the stored session sees it, or else the way in. */
async function resume(): Promise<void> {
  if (!credential.get()) return leave(null);
  try {
    me = await get<Identity>("/v1/identity");
    draw();
  } catch (error) {
    if (credential.get())
      leave({ tone: "bad", title: explain(error), text: "Reload to try again." });
  }
}

async function signIn(secret: string, ifRefused: string): Promise<void> {
  const refusal = new Refusal(401, ifRefused);
  if (!/^[ -~]+$/.test(secret)) throw refusal; // no header could carry it
  const token = await openSession(secret).catch((error) => {
    throw error instanceof Refusal && error.status === 401 ? refusal : error;
  });
  credential.set(token);
  await resume();
}

async function signOut(): Promise<void> {
  let why: Message | null = null;
  try {
    await call("DELETE", "/v1/signin", undefined, { signal: AbortSignal.timeout(SIGN_OUT_WAIT_MS) });
  } catch (error) {
    const text = `${explain(error)} The session will end by itself within 12 hours.`;
    if (credential.get()) why = { tone: "warn", title: "Signed out of this browser only.", text };
  }
  credential.set(null);
  leave(why);
}

/** Takes a link's token out of the address bar, and out of what Back returns to. */
function takeLink(): string | undefined {
  const token = /^#link=(.*)/.exec(location.hash)?.[1];
  if (token !== undefined) history.replaceState(null, "", "#/sandboxes");
  return token;
}

async function arrive(link: string | undefined): Promise<void> {
  if (credential.get() || !link) await resume();
  if (!link) return;
  if (me) {
    offered = link;
    return draw();
  }
  await signIn(link, SPENT_LINK).catch((error) =>
    leave({ tone: "bad", title: "That link did not sign you in.", text: explain(error) }),
  );
}

credential.onRefused = () => {
  credential.set(null);
  leave(ENDED);
};
credential.watch(resume);
addEventListener("hashchange", () => {
  const link = takeLink();
  if (link) void arrive(link);
});
void arrive(takeLink());
