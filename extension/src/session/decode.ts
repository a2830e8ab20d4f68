/** Turns the bytes of a .tracelab file into a document, or says why they are not one. */
import type { SessionDocument } from "./document";
import { checkStructure, SessionFormatError } from "./structure";

const VERSION = 2;
const MAX_DEPTH = 32;
const MAX_MEBIBYTES = 256;

export type Bytes = Uint8Array<ArrayBuffer>;

export async function decode(bytes: Bytes): Promise<SessionDocument> {
  const text = await unpack(bytes);
  if (!text.trim()) throw new SessionFormatError("the file is empty");
  const document = parse(text);
  if (document.format !== "tracelab-session") {
    throw new SessionFormatError("the file is JSON, but not a tracelab session");
  }
  if (document.version > VERSION) {
    throw new SessionFormatError(
      `the file has format version ${document.version}, newer than this viewer's ${VERSION}: ` +
        "upgrade tracelab",
    );
  }
  fillOptional(document);
  checkStructure(document);
  return document;
}

/** The sections that a file may lack, as all of format 1 do, are empty. */
function fillOptional(document: SessionDocument): void {
  document.failure ??= null;
  document.watches ??= [];
  document.cell_numbers ??= [];
  for (const trace of Array.isArray(document.traces) ? document.traces : []) {
    if (trace && typeof trace === "object") trace.probes ??= [];
  }
  if (document.views && typeof document.views === "object") {
    document.views.probes ??= [];
    document.views.flags ??= [];
  }
}

export function isGzip(bytes: Bytes): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

async function unpack(bytes: Bytes): Promise<string> {
  const packed = new Blob([bytes]).stream();
  const stream = isGzip(bytes) ? packed.pipeThrough(new DecompressionStream("gzip")) : packed;
  const reader = stream.getReader();
  const chunks: Bytes[] = [];
  for (let size = 0; ;) {
    const { done, value } = await reader.read().catch(() => {
      throw new SessionFormatError("the file is cut off, or its gzip data is damaged");
    });
    if (done) return new Blob(chunks).text(); // It drops a byte-order mark.
    size += value.length;
    if (size > MAX_MEBIBYTES * 2 ** 20) {
      await reader.cancel();
      throw new SessionFormatError(`the file is larger than ${MAX_MEBIBYTES} MiB unpacked`);
    }
    chunks.push(value);
  }
}

function parse(text: string): SessionDocument {
  const foreign = new SessionFormatError("the file is not JSON, so not a tracelab session");
  if (!/^\s*[[{]/.test(text)) throw foreign;
  const unclosed = openBrackets(text) > 0;
  try {
    return JSON.parse(text);
  } catch {
    throw unclosed ? new SessionFormatError("the file is cut off") : foreign;
  }
}

/** How many brackets are still open at the end. Refuses deep nesting before it is parsed. */
function openBrackets(text: string): number {
  let depth = 0;
  let quoted = false;
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === '"') quoted = !quoted;
    else if (quoted) index += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > MAX_DEPTH) {
      throw new SessionFormatError(`the file is nested more than ${MAX_DEPTH} levels deep`);
    }
  }
  return depth;
}

export function fromBase64(text: string): Bytes {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

export function toBase64(bytes: Bytes): string {
  const CHUNK = 0x4000; // Each byte is an argument, and calls take only so many.
  let binary = "";
  for (let start = 0; start < bytes.length; start += CHUNK) {
    binary += String.fromCharCode(...bytes.subarray(start, start + CHUNK));
  }
  return btoa(binary);
}
