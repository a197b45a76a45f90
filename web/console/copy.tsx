import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Button } from "../ui/controls";

/** Text with a button that copies it. Plain HTTP has no navigator.clipboard. */
export function Copyable({ text, what }: { text: string; what: string }): VNode {
  const code = useRef<HTMLElement>(null);
  const [copied, setCopied] = useState<string | null>(null);
  function copy(): void {
    if (code.current) getSelection()?.selectAllChildren(code.current);
    if (document.execCommand("copy")) setCopied(text);
  }
  const verb = copied === text ? "Copied" : "Copy";
  return (
    <div class="copyable">
      <code ref={code}>{text}</code>
      <Button kind="quiet" icon={copied === text ? "check" : "copy"} label={`${verb} ${what}`} onPress={copy}>
        {verb}
      </Button>
    </div>
  );
}
