// The data that tracer writes into a page. A Unix time in nanoseconds is a string, as it is too large
// for a number.

interface SessionData {
  started_ns: string;
  duration_ns: number;
  losses: string[];
  notes: string[];
  sections: { name: string; title: string }[];
}

type SectionData = TableData | FlameData | SummaryData | WakeupData | RequestsData | TimelineData | FlowData | ChangesData;

interface Rows<Row> {
  rows: Row[];
  left_out_by_top: number;
  left_out_for_size: number;
}

/** It ends where the next begins. */
interface Bin {
  from_ns: number;
  count: number;
}

interface TableData {
  view: "table";
  table: Rows<Record<string, string | number | null>>;
}

type FrameKind = "heading" | "remark" | "kernel" | "runtime" | "native";

interface FlameData {
  view: "flame";
  unit: string;
  labels: [text: string, kind: FrameKind, isOwn: number][];
  /** The first is the root, and each comes after its parent. The values are of the stacks that end in it. */
  nodes: [parent: number, label: number, busy?: number, idle?: number, busyBefore?: number, idleBefore?: number][];
  left_out: number;
}

interface StandaloneData {
  title: string;
  started_ns: string;
  duration_ns: number;
  losses: string[];
  style: string;
  flame: FlameData;
}

/** What a link leads to. It is kept in the address, after the `#`. */
type Target = Record<string, string | undefined>;

interface Diagnosis {
  cause: string;
  sentences: string[];
  mentions: { text: string; target: Target }[];
  next: string | null;
  then: string | null;
}

type TimePart = "user" | "kernel" | "runnable" | "stolen" | "blocked";
type Times = Record<`${TimePart | "lifetime"}_ns`, number>;

interface SummaryData {
  view: "summary";
  diagnosis: Diagnosis;
  processes: Rows<Times & { pid: number | null; comm: string; threads: number; command: string | null }>;
  waits: Rows<{ what: string; threads: number; ns: number; idle: boolean; count: number | null; longest_ns: number | null }>;
  threads: Rows<Times & { pid: number; tid: number; comm: string; mostly_in: string | null }>;
}

interface CpuWait {
  thread: string;
  tid: number | null;
  cause: string;
  woken_ns: string;
  delay_ns: number;
  unfinished: boolean;
  blame: string;
  shares: Rows<{ who: string; ns: number }>;
  text: string;
  /** Its start, in the zone of the times in `text`. */
  local_time: string;
}

interface WakeupData {
  view: "wakeup";
  count: number;
  p50_ns: number;
  p99_ns: number;
  max_ns: number;
  histogram: Bin[];
  worst: Rows<CpuWait>;
}

type Role = "server" | "client";

interface RequestRow extends Record<"count" | "errors" | "unfinished" | "total_ns" | "queued_ns" | "p50_ns" | "p99_ns" | "max_ns", number> {
  pid: number | null;
  comm: string;
  role: Role;
  protocol: string;
  name: string;
  peer: string;
  peer_pid: number | null;
  peer_comm: string | null;
}

interface Calls {
  name: string;
  calls_per_request: number;
  ns_per_request: number;
  inferred: boolean;
}

interface Comparison {
  sentences: string[];
  places: { text: string; slow_ns: number; median_ns: number; inferred: boolean }[];
  backends: { peer: string; peer_comm: string | null; calls: Calls[] }[];
}

interface RequestName extends Record<"count" | "p50_ns" | "p99_ns" | "max_ns", number> {
  role: Role;
  comm: string;
  name: string;
  histogram: Bin[];
  comparison: Comparison | null;
}

interface Step {
  pid: number | null;
  tid: number | null;
  comm: string;
  state: string;
  text: string;
  call: string | null;
  times: number;
  inferred: boolean;
  is_behind_others: boolean;
  function: string | null;
  frames: string[];
  ns: number;
  inner: Step[];
}

interface SlowRequest {
  name: string;
  role: Role;
  pid: number | null;
  comm: string;
  started_ns: string;
  duration_ns: number;
  error: boolean;
  unfinished: boolean;
  lower_bound: boolean;
  path: Step[];
}

interface RequestsData {
  view: "requests";
  table: Rows<RequestRow>;
  names: Rows<RequestName>;
  slowest: Rows<SlowRequest>;
  flame: FlameData;
}

interface WaitReason {
  on: string | null;
  woken_by: string | null;
  waker_tid: number | null;
  behind: string | null;
  is_unfinished: boolean;
}

interface LaneData {
  pid: number;
  tid: number;
  process: string;
  name: string;
  /** Three numbers each: the time since the one before, the length, and the CPU time or the bytes. */
  runs: number[];
  transfers: number[];
  /** Four numbers each: the time from the end of the one before to its own, the two parts, and the reason. */
  waits: number[];
}

interface TimelineData {
  view: "timeline";
  origin_ns: string;
  lanes: LaneData[];
  reasons: WaitReason[];
  grain_ns: number;
  /** It is null if the source does not tell of waits. */
  shortest_wait_ns: number | null;
  left_out: number;
}

interface FlowData {
  view: "flow";
  origin_ns: string;
  count: number;
  lines: [ns: number, tid: number, isCall: number, place: number][];
  places: string[];
}

interface Change {
  name: string;
  before: number;
  after: number;
}

interface ChangesData {
  view: "changes";
  measures: { name: string; total: Change | null; table: Rows<Change> }[];
  flame: FlameData | null;
}
