/** The inlining timeline as Chrome trace JSON, for Perfetto. One step is one microsecond. */
import type { Recording } from "../session/recording";

export function chromeTrace(recording: Recording): string {
  const { spans, breaks } = recording.views;
  const track = { pid: 1, tid: 1 };
  const frames = spans.first.map((first, row) => {
    const { qualname, file, first_line } = recording.codeOf(spans.trace[row], spans.frame[row]);
    const extent = { ts: first, dur: spans.last[row] + 1 - first };
    return {
      name: qualname,
      cat: "frame",
      ph: "X",
      ...extent,
      ...track,
      args: { file, line: first_line },
    };
  });
  const marks = breaks.flatMap(({ code, reason, occurrences }) =>
    occurrences.map(({ step }) => ({
      name: code,
      cat: "break",
      ph: "i",
      s: "t",
      ts: step,
      ...track,
      args: { reason },
    })),
  );
  return JSON.stringify({ traceEvents: [...frames, ...marks] });
}
