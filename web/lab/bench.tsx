import type { VNode } from "preact";
import { Alert, Meter, Notice } from "../ui/blocks";
import { Brand } from "../ui/icons";
import { Choose, Edit } from "./edit";
import { Guide } from "./guide";
import { Keep } from "./keep";
import { Review } from "./review";
import type { Session } from "./session";
import { Watch } from "./watch";
import { obstacle } from "./wording";

const PLACES = ["Guide", "Choose", "Edit", "Watch", "Review", "Keep"];

export function Bench({ session }: { session: Session }): VNode {
  const { event, runs } = session.workspace;
  const blocked = obstacle(session.workspace, session.running);
  return (
    <div class="bench">
      <header class="top">
        <Brand />
        <h1 tabIndex={-1}>{event.name || "The repair bench"}</h1>
        <nav aria-label="On this page">
          {PLACES.map((place) => (
            <a key={place} href={`#${place.toLowerCase()}`}>
              {place}
            </a>
          ))}
        </nav>
        <div class="budget">
          <p>
            <strong>{runs.left}</strong> of {runs.budget} runs left
          </p>
          <Meter value={runs.left} total={runs.budget} />
        </div>
      </header>
      <Guide session={session} />
      <main>
        <div class="banners stack tight" aria-live="polite">
          {blocked && <Notice {...blocked} />}
          <Alert title="Your latest changes are not saved." text={session.outbox.error} />
        </div>
        <div class="stack">
          <Choose session={session} />
          <Edit session={session} />
        </div>
        <Watch session={session} />
        <Review session={session} />
        <Keep session={session} />
      </main>
    </div>
  );
}
