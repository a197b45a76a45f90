/** Files that a person sends, and those that a trace holds. */
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Button } from "../../ui/controls";
import { Icon } from "../../ui/icons";
import { bytes } from "../../ui/text";
import { Refusal, save } from "../api";
import type { Attachment } from "./shapes";

const ATTACHED_MAX = { files: 16, bytes: 16 << 20 };
const PICTURE_WIDTH_MAX = 960;

export function base64(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(/;base64,([^,]*)$/.exec(String(reader.result))?.[1] ?? "");
    reader.onerror = () => reject(new Refusal(0, `${file.name} cannot be read: choose it again`));
    reader.readAsDataURL(file);
  });
}

export function sizeOf(files: File[]): number {
  return files.reduce((sum, file) => sum + file.size, 0);
}

/** As a message takes them. Too many are refused here, before any is sent. */
export async function attachments(files: File[]): Promise<Attachment[] | undefined> {
  if (files.length > ATTACHED_MAX.files || sizeOf(files) > ATTACHED_MAX.bytes)
    throw new Refusal(
      413,
      `a message takes ${ATTACHED_MAX.files} files and ${bytes(ATTACHED_MAX.bytes)}: remove some`,
    );
  const read = async (file: File) => ({ name: file.name, data: await base64(file) });
  return files.length ? Promise.all(files.map(read)) : undefined;
}

function decode(data: string): Blob {
  return new Blob([Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))]);
}

/** On a canvas, as the page's policy allows no image but the server's. Nothing, if it is none. */
export function Picture({ data, label }: { data: string; label: string }): VNode | null {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [broken, setBroken] = useState(false);
  useEffect(() => {
    async function paint(on: HTMLCanvasElement): Promise<void> {
      const image = await createImageBitmap(decode(data));
      const scale = Math.min(1, PICTURE_WIDTH_MAX / image.width);
      on.width = image.width * scale;
      on.height = image.height * scale;
      on.getContext("2d")?.drawImage(image, 0, 0, on.width, on.height);
      image.close();
    }
    if (canvas.current) paint(canvas.current).catch(() => setBroken(true));
  }, [data]);
  return broken ? null : <canvas ref={canvas} class="picture" role="img" aria-label={label} />;
}

export function Attached({ name, data = "" }: Attachment): VNode {
  return (
    <li>
      {/\.(png|jpe?g|gif|webp)$/i.test(name) && <Picture data={data} label={name} />}
      <Button kind="quiet" icon="download" onPress={() => save(new Response(decode(data)), name)}>
        {name}
      </Button>
    </li>
  );
}

interface AttachProps {
  files: File[];
  onChange: (files: File[]) => void;
}

export function Attach({ files, onChange }: AttachProps): VNode {
  return (
    <div class="attach row">
      <label class="button quiet chooser">
        <Icon name="clip" />
        Attach files
        <input
          class="unseen"
          type="file"
          multiple
          onChange={({ currentTarget: input }) => {
            onChange([...files, ...(input.files ?? [])]);
            input.value = "";
          }}
        />
      </label>
      {files.map((file, i) => (
        <span key={i} class="chip">
          {file.name} <span class="hint">{bytes(file.size)}</span>
          <Button
            kind="quiet"
            label={`Remove ${file.name}`}
            onPress={() => onChange(files.filter((other) => other !== file))}
          >
            <Icon name="cross" />
          </Button>
        </span>
      ))}
    </div>
  );
}
