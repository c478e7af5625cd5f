import type { Attachment, Checkpoint } from '../../protocol/files.js';
import type { TenantLimits } from '../../protocol/tenants.js';
import type { Blobs } from './blobs.js';
import type { Connection, OnConnection } from './network.js';

export interface Command {
  /** Run by bash in /workspace. */
  script: string;
  /** Its input and output are a terminal, to which `stdin` is typed. Only where `SandboxKind.hasJobs`. */
  terminal?: boolean;
  /** A stream keeps the input open, for a server. Only where `SandboxKind.runsPrograms`. */
  stdin?: string | AsyncIterable<string>;
  env?: Record<string, string>;
  /** It needs the operator's grep, find and the like, which an image may lack. */
  usesOwnTools?: boolean;
  timeoutMs: number;
  signal: AbortSignal;
  /** Standard output and standard error, as one stream. */
  onOutput(chunk: Buffer): void;
  /** Asked after each output. No more is read until what it returns has resolved. */
  drained?(): Promise<void> | undefined;
  /** Called only where `SandboxKind.hasJobs`. With it, `onOutput` goes on after the exit, until the output is closed. */
  onStart?(running: Running): void;
}

/** A command that has started. */
export interface Running {
  /** Reaches the command and all that it has started. */
  signal(name: 'INT' | 'TERM' | 'KILL'): void;
  /** Resolves once no process holds its output. */
  closed: Promise<void>;
}

/** A file of bounded size that commands can read, and not change. */
export interface JobLog {
  /** As commands see it. */
  readonly path: string;
  /** Resolves once it is at that path. */
  readonly linked?: Promise<unknown>;
  write(chunk: Buffer): void;
  remove(): void;
}

export const JOB_LOGS = '/tmp/jobs';

export function jobLogPath(name: string): string {
  return `${JOB_LOGS}/${name}.log`;
}

export interface Exit {
  /** The exit code, or why the command has none. */
  status: number | 'timeout' | 'cancelled' | 'flooded' | 'killed';
  /** It left a process behind that still holds its output. */
  lingering: boolean;
}

export const SYSTEM_PATH = '/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin';
/** Where an environment's npm packages are. */
export const NODE_MODULES = '/opt/node/lib/node_modules';

/**
 * The folders and files on which a sandbox mounts something. In an image each must be what it is here: bubblewrap would
 * follow a link in its place while the host's files are still in reach.
 */
export const MOUNT_POINTS = {
  folders: [
    'context',
    'dev',
    'etc',
    'home',
    'home/agent',
    'mnt',
    'proc',
    'run',
    'run/reprise',
    'run/reprise-root',
    'tmp',
    'workspace',
  ],
  files: ['etc/group', 'etc/hosts', 'etc/passwd'],
};

/** Where distributions keep the certificates that they trust. */
export const SYSTEM_BUNDLES: readonly string[] = [
  'etc/ssl/certs/ca-certificates.crt',
  'etc/pki/tls/certs/ca-bundle.crt',
];
/** In a sandbox with a network, these name a bundle that has the proxy's authority too. */
export const TRUST_VARIABLES: readonly string[] = [
  'SSL_CERT_FILE',
  'NIX_SSL_CERT_FILE',
  'CURL_CA_BUNDLE',
  'GIT_SSL_CAINFO',
  'REQUESTS_CA_BUNDLE',
  'PIP_CERT',
  'NODE_EXTRA_CA_CERTS',
  'npm_config_cafile',
  'AWS_CA_BUNDLE',
  'CARGO_HTTP_CAINFO',
  'DENO_CERT',
];

export interface SandboxLimits {
  memoryMb: number;
  cpus: number;
  /** Whether it gets a way to our proxy. */
  network?: boolean;
  readOnly?: boolean;
  environment?: BuiltEnvironment;
  /** For the build of an environment: where its files are mounted, in place of /workspace. */
  builds?: '/' | '/opt';
  /** For a build: those of its base, as a BuiltEnvironment has them. */
  bundles?: string[];
  /** The certificate of the proxy that its connections go to, if that is not this process's. */
  authority?: string;
  /** For every command. A command's own come after them. */
  variables?: Record<string, string>;
  /** `open` brings their files to these checkpoints. Only another list of them needs a new sandbox. */
  mounts?: MountedVolume[];
  /** Whose memory it counts as while it is idle, and what all of their idle sandboxes on a worker may hold. */
  share?: { tenant: string; idleMemoryMb?: number };
}

export interface MountedVolume {
  /** Whose files these are. Another's never take their place in a sandbox that lives on. */
  id: string;
  path: string;
  writable: boolean;
  checkpoint: Checkpoint;
}

/** What a sandbox has done to the files of the mount at `path`. */
export interface VolumeChange {
  path: string;
  from: Checkpoint;
  to: Checkpoint;
}

export interface SavedFiles {
  checkpoint: Checkpoint;
  blobs: string[];
  volumes?: VolumeChange[];
}

/** What was asked for, within the tenant's limits. */
export function sandboxSize(
  memoryMb = 1024,
  cpus = 1,
  most: TenantLimits = {},
): Pick<SandboxLimits, 'memoryMb' | 'cpus'> {
  return {
    memoryMb: Math.min(memoryMb, most.sandbox_memory_mb ?? memoryMb),
    cpus: Math.min(cpus, most.sandbox_cpus ?? cpus),
  };
}

/** The files of one version of an environment. */
export interface BuiltEnvironment {
  id: string;
  /** An image is the whole root. */
  mount: '/' | '/opt';
  checkpoint: Checkpoint;
  size: number;
  variables: Record<string, string>;
  /** Its files of certificates to trust, as paths in bytes that have no link in them. */
  bundles?: string[];
}

export interface Sandbox {
  /** Differs after each restart, which ends all background processes. */
  readonly id: string;
  readonly alive: boolean;
  exec(command: Command): Promise<Exit>;
  /** Only where `SandboxKind.hasJobs`. `name` is a plain word. */
  openLog(name: string): JobLog;
  /** A connection to that port of its own loopback, or undefined if nothing listens there. Ending it closes it both ways. */
  dial(port: number): Promise<Connection | undefined>;
  stop(): Promise<void>;
}

/** What agents get from a driver, for the prompt and for /readyz. */
export interface SandboxKind {
  /** For people. A feature asks the fields below what it can do. */
  driver: 'bubblewrap' | 'gvisor' | 'emulated';
  limits: 'cgroups' | 'rlimits' | 'watchdog' | 'process';
  /** Whether commands are real programs, with GNU's options. If not, they are the emulated shell's imitations. */
  runsPrograms: boolean;
  /** Whether a command can go on beside others, and have a terminal. */
  hasJobs: boolean;
  /** The system, and the well-known programs that commands have unless their root is an image. */
  platform?: { system: string; programs: string[] };
}

/** A session's files on this worker's disk, and the sandbox around them. */
export interface Workspace {
  /** A sandbox whose files are at that checkpoint, plus whatever has been written since it was saved. */
  open(checkpoint: Checkpoint, limits: SandboxLimits, attached?: readonly Attachment[]): Promise<Sandbox>;
  /** Begins to restore a large checkpoint in the background, if nothing is here yet, so that `open` waits less. */
  prepare(checkpoint: Checkpoint, tenant: string): void;
  /** The sandbox that `open` would go on with, if there is one. It stays suspended. Without `limits`, those that it has. */
  warmSandbox(checkpoint: Checkpoint, limits?: SandboxLimits): Sandbox | undefined;
  /** Stores what has changed. Past the workspace's limits it throws a WorkspaceFull, and the changes are gone. */
  save(): Promise<SavedFiles>;
  /** Whether the files were at that checkpoint, and a process in the sandbox may have changed them since. */
  mayHaveChanged(checkpoint: Checkpoint): boolean;
  /** Suspends background processes until the next `open`, so that they write nothing that would never be saved. */
  pause(): Promise<void>;
  /**
   * Whether the disk has been full since that time through another's fault, so that a command's writes may have failed.
   * If so, it throws away what has not been saved, and waits for room.
   */
  undoIfDiskWasFull(since: number): Promise<boolean>;
  /**
   * Ends the worker's hold. It stays warm only if `keep`: when the log has all that was saved. `epoch` takes the place of
   * the hold's, if the worker did not get that lease after all. A runner's workspaces are never held on a guess.
   */
  release(keep: boolean, epoch?: number): void;
}

export interface Workspaces {
  readonly kind: SandboxKind;
  /** Touches no disk until the workspace is opened. A gap in the epochs means that another has held the session. */
  hold(session: string, epoch: number, blobs: Blobs, onConnection?: OnConnection): Workspace;
  drop(session: string): void;
}
