import "../ui/theme.css";
import "../ui/components.css";
import "./console.css";
import { render } from "preact";
import { credential, get, type Identity } from "./api";
import { Layout } from "./layout";
import { SignIn } from "./signin";

const root = document.getElementById("page") as HTMLElement;

function leave(): void {
  credential.set(null);
  render(<SignIn greeting={null} onKey={enter} />, root);
}

async function enter(key: string | null): Promise<void> {
  credential.set(key);
  render(<Layout me={await get<Identity>("/v1/identity")} onSignOut={leave} />, root);
}

credential.onRefused = leave;
if (credential.get()) enter(credential.get()).catch(leave);
else leave();
