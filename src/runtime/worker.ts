import { LRUCache } from 'lru-cache';
import { runnerOf } from '../core/agent.js';
import { occasionally } from '../lib/log.js';
import { coalesced, every, type Routine, within } from '../lib/time.js';
import { type Appended, type Commit, type EncodedWrite, encodeWrite, type Write } from '../log/append.js';
import type { TenantProfile } from '../log/tenants.js';
import { isDelta } from '../protocol/events.js';
import { MIB } from '../protocol/limits.js';
import type { Crowd } from './driver.js';
import { Driver } from './driver.js';
import { FairOrder } from './fair-order.js';
import { Folds } from './folds.js';
import { HeadStart } from './head-start.js';
import { Reception } from './previews/reception.js';
import type { Site, Stay } from './previews/stay.js';
import { admitSuspects, StallWatch, SUSPECT } from './probation.js';
import type { WorkerParts } from './session-context.js';

const LONGEST_SWEEP_PAUSE_MS = 500;
const STEP_PATIENCE_MS = 25_000;
const ABANDON_PATIENCE_MS = 2000;
/** Beyond so many sessions, a worker leaves those of its own process to the queue, which spreads them. */
const OWN_SHARE = 8;
/** Of each tenant, at each sweep. */
const WAITING_SEEN = 16;
/** So many sessions whose call waits for a person are held without a slot. */
const MAX_ASKING = 1000;
/** While the lease is being claimed. A session with more news is read afterwards, from its snapshot. */
const EVENTS_READ_AHEAD = 20;
const ANY_CRASHES = 2_147_483_647;

/** A session that this worker is claiming or driving. */
interface Slot {
  driver?: Driver;
  driving?: Promise<void>;
  crashes: number;
  /** A wake-up came meanwhile, perhaps just after the driver let go. */
  again: boolean;
  /** The commit of the input that it was taken for, which claims the lease too. */
  appending?: Promise<Appended>;
  headStart?: HeadStart;
  /** Its log is being read into the cache. */
  reading?: Promise<void>;
  /** Of visitors who have come while its lease was being claimed. */
  stay?: Stay;
  /** Resolves once it has its driver, or will get none. */
  begun?: Promise<void>;
  freed?: Promise<void>;
}

export interface WorkerOptions {
  concurrency: number;
  /** Queues a session for any worker. */
  wake(session: string): void;
  /** No other process is known of. */
  isAlone(): boolean;
}

/** Takes sessions that have work, from the queue or by sweeping the database, and keeps their leases. */
export class Worker {
  readonly reception: Reception;
  private readonly slots = new Map<string, Slot>();
  private readonly waiting: (() => void)[] = [];
  private readonly folds = new Folds();
  /** As each tenant's was at its last lease here. */
  private readonly profiles = new LRUCache<string, TenantProfile>({
    max: 10_000,
    maxSize: 16 * MIB,
    sizeCalculation: ({ text }) => text.length,
  });
  private readonly sweeper: Routine;
  private readonly renewer: Routine;
  private readonly warn: (error: unknown) => void;
  private readonly startedAt = performance.now();
  private readonly stalls: StallWatch;
  private readonly turns = new FairOrder();
  private readonly sweepSoon = coalesced(() => this.sweep());
  /** Sessions may be waiting for a slot, so each one that comes free goes to whichever tenant's turn it is. */
  private isCrowded = false;
  /** The tenants that were last seen waiting while no slot was free. */
  private waitingTenants: string[] = [];
  private stopping = false;
  private readonly crowd: Crowd = {
    isWaiting: () => this.isCrowded,
    outranks: (tenant) => {
      if (this.waitingTenants.length === 0) return false;
      const held = (id: string): number => this.drivers().filter((driver) => driver.journal.lease.tenant === id).length;
      const at = this.waitingTenants.findIndex(
        (other) => other !== tenant && (held(other) === 0 || held(other) + 1 < held(tenant)),
      );
      return at >= 0 && this.waitingTenants.splice(at, 1).length > 0;
    },
  };

  constructor(
    private readonly parts: WorkerParts,
    private readonly options: WorkerOptions,
  ) {
    const quarter = parts.store.leases.ms / 4;
    this.warn = occasionally(parts.log, 'the worker cannot reach the database');
    this.reception = new Reception(
      parts,
      (stay) => this.host(stay),
      (session) => this.freed(session),
    );
    this.stalls = new StallWatch(parts.store.leases.ms);
    this.renewer = every(quarter, () => this.renew(), this.warn);
    this.sweeper = every(Math.min(quarter, LONGEST_SWEEP_PAUSE_MS), this.sweepSoon, this.warn);
    parts.metrics.gauge('sessions_held', 'Sessions that this worker is driving', () => this.slots.size);
  }

  /** A job from the queue. While all slots are taken it waits, which leaves further jobs to other workers. */
  async offer(session: string): Promise<void> {
    while ((this.free <= 0 || this.isCrowded) && !this.slots.has(session) && !this.stopping) {
      this.isCrowded = true;
      await new Promise<void>((resolve) => this.waiting.push(resolve));
    }
    if (this.stopping) return this.options.wake(session);
    await this.take(session, SUSPECT - 1);
  }

  /** Takes a session that has work in this very process, unless it should wait its turn or go to a less busy worker. */
  takeNow(session: string): boolean {
    if (!this.hasRoom && (this.stopping || !this.slots.has(session))) return false;
    void this.take(session, SUSPECT - 1);
    return true;
  }

  /** Appends an input. If this worker has room for the session, the commit takes its lease too. */
  appendWork(tenant: string, write: Write): Promise<Appended> {
    const { store } = this.parts;
    if (!this.hasRoom || this.slots.has(write.session)) return store.append(tenant, write);
    const input = encodeWrite(tenant, { ...write, claimMs: store.leases.ms });
    const headStart = this.headStartOn(input);
    const appending = headStart?.appended ?? store.appendTogether(input).then(([appended]) => appended);
    void this.take(write.session, SUSPECT - 1, { appending, headStart });
    return appending;
  }

  /** Another process has just appended work. Resolves once this worker does not have the session. */
  async expect(tenant: string, session: string): Promise<void> {
    if (!this.hasRoom || this.slots.has(session)) return this.freed(session);
    const range = { after: this.folds.get(session)?.cursor ?? 0, limit: EVENTS_READ_AHEAD };
    const reading = this.parts.store.events.page(tenant, session, range).then(({ events, more }) => {
      if (!more && !events.some(({ type }) => isDelta(type))) this.folds.follow({ session, events });
    }, this.warn);
    void this.take(session, SUSPECT - 1, { reading });
    return this.freed(session);
  }

  /** Resolves once this worker does not have the session. */
  async freed(session: string): Promise<void> {
    await this.slots.get(session)?.freed;
  }

  /** Something was appended to a session. If it is ours, it may be a cancel. */
  onCommit(commit: Pick<Commit, 'session' | 'lastSeq'> & Partial<Commit>): void {
    const slot = this.slots.get(commit.session);
    if (slot?.driver) slot.driver.journal.catchUpSoon(commit.lastSeq);
    else if (!slot?.headStart) this.folds.follow(commit);
  }

  /** A session has been deleted. */
  forget(session: string): void {
    this.slots.get(session)?.driver?.journal.lose();
    this.reception.forget(session);
    this.folds.delete(session);
    this.parts.placer.drop(session);
  }

  clearCache(): void {
    this.folds.clear();
  }

  /** Lets each step in progress finish, and hands the sessions on. */
  async stop(patienceMs: number = STEP_PATIENCE_MS): Promise<void> {
    this.stopping = true;
    for (const resume of this.waiting.splice(0)) resume();
    for (const driver of this.drivers()) driver.handOver();
    const freed = Promise.all([
      this.reception.stop(),
      this.sweeper.stop(),
      ...[...this.slots.values()].map((slot) => slot.freed),
    ]);
    if (!(await within(patienceMs, freed))) {
      for (const driver of this.drivers()) driver.abandonStep();
      await within(ABANDON_PATIENCE_MS, freed);
    }
    for (const driver of this.drivers()) driver.journal.lose();
    await this.renewer.stop();
  }

  private get free(): number {
    const free = this.options.concurrency - this.slots.size;
    if (free > 0) return free;
    const drivers = this.drivers();
    const hosting = drivers.filter((driver) => driver.isOnlyHosting && !driver.isAsking).length;
    return free + hosting + Math.min(drivers.filter((driver) => driver.isAsking).length, MAX_ASKING);
  }

  private get hasRoom(): boolean {
    const isOwn = this.slots.size < OWN_SHARE || this.options.isAlone();
    return this.free > 0 && isOwn && !this.isCrowded && !this.stopping;
  }

  private drivers(): Driver[] {
    return [...this.slots.values()].flatMap((slot) => slot.driver ?? []);
  }

  /** Not where a runner has the sandbox, since a hold on a wrong guess could take it from the real holder. */
  private headStartOn(input: EncodedWrite): HeadStart | undefined {
    const { tenant, session } = input;
    const known = this.folds.get(session);
    const host = known && !runnerOf(known.state) ? this.parts.placer.nearest({ tenant }, session) : undefined;
    return host && !host.runner ? HeadStart.of(this.parts.store, input, known, this.profiles.get(tenant)) : undefined;
  }

  /** Resolves once the lease has been tried for. The driving goes on by itself. */
  private take(session: string, crashes: number, begun: Partial<Slot> = {}): Promise<void> {
    const taken = this.slots.get(session);
    if (taken) taken.again = true;
    if (taken || this.free <= 0 || this.stopping) return Promise.resolve();
    return this.fill(session, { ...begun, crashes, again: false });
  }

  /** Has a session's driver keep it for visitors. That takes no slot from a run, and the reception bounds how many there are. */
  private async host(stay: Stay): Promise<Site | undefined> {
    const { session } = stay.visit;
    if (!this.slots.has(session) && !this.stopping)
      void this.fill(session, { crashes: SUSPECT - 1, again: false, stay });
    const slot = this.slots.get(session);
    if (!slot) return undefined;
    slot.stay = stay;
    await slot.begun;
    return slot.driver?.host(stay);
  }

  private fill(session: string, slot: Slot): Promise<void> {
    this.slots.set(session, slot);
    return new Promise((claimed) => {
      const starting = this.start(session, slot, claimed);
      slot.begun = starting;
      slot.freed = starting
        .then(() => slot.driver && this.drive(slot, slot.driver))
        .finally(() => {
          this.slots.delete(session);
          if (slot.again || this.stopping) this.options.wake(session);
          if (this.isCrowded || slot.driver?.lastRun === 'limited') this.sweepSoon().catch(this.warn);
        });
    });
  }

  private async start(session: string, slot: Slot, claimed: () => void): Promise<void> {
    const { headStart } = slot;
    if (headStart) {
      const driver = new Driver(this.parts, headStart.lease, this.crowd, headStart.folded, headStart);
      const driving = driver.drive();
      if (await headStart.isRight) {
        this.adopt(slot, driver, driving);
        return claimed();
      }
      driver.journal.lose();
      await driving;
    }
    const appended = await slot.appending?.catch(() => undefined);
    const lease =
      appended?.lease ??
      (await this.parts.store.leases.claim(session, slot.crashes, slot.stay !== undefined).catch(this.warn));
    claimed();
    if (!lease) return;
    await slot.reading;
    this.profiles.set(lease.tenant, lease.profile);
    const driver = new Driver(this.parts, lease, this.crowd, this.folds.get(session));
    this.adopt(slot, driver, driver.drive());
  }

  /** Its lease is real. */
  private adopt(slot: Slot, driver: Driver, driving: Promise<void>): void {
    this.turns.served(driver.journal.lease.tenant);
    [slot.driver, slot.driving] = [driver, driving];
    if (slot.stay) driver.host(slot.stay);
    if (this.stopping) driver.handOver();
  }

  private async drive(slot: Slot, driver: Driver): Promise<void> {
    const { lease } = driver.journal;
    const { tenant, session, epoch } = lease;
    const began = performance.now();
    await slot.driving;
    if (driver.state === 'released')
      this.folds.set(session, { ...driver.journal.folded, lastLease: { tenant, epoch } });
    else this.folds.delete(session);
    if (driver.lostRunner) {
      slot.again = true;
      return this.parts.store.leases.abandon(lease, { isExcused: driver.lostRunner === 'tenant' }).catch(this.warn);
    }
    // Whoever took the lease over has counted a crash, and this worker was only frozen or cut off.
    if (driver.state === 'lost' && !this.stalls.wasBusySince(began))
      await this.parts.store.leases.uncountCrash(lease).catch(this.warn);
  }

  /** Finds what the queue cannot tell of: dead workers' sessions, waits that are over, and jobs that were lost. */
  private async sweep(): Promise<void> {
    const { leases } = this.parts.store;
    this.isCrowded ||= this.free <= 0;
    if (this.stopping) return;
    const held = [...this.slots.keys()];
    this.waitingTenants =
      this.free > 0 ? [] : (await leases.due(WAITING_SEEN, 0, SUSPECT, held)).map(({ tenant }) => tenant);
    if (this.free <= 0) return;
    const [plain, suspects] = await Promise.all([
      leases.due(this.free, 0, SUSPECT, held),
      leases.due(64, SUSPECT, ANY_CRASHES, held),
    ]);
    const running = [...this.slots.values()].map((slot) => slot.driver?.journal.crashes ?? slot.crashes);
    const holders = this.drivers().map((driver) => driver.journal.lease.tenant);
    const leasesUp = (performance.now() - this.startedAt) / leases.ms;
    const admitted = [...admitSuspects(suspects, running, leasesUp), ...this.turns.order(plain, holders)].filter(
      ({ session }) => !this.slots.has(session),
    );
    this.isCrowded = admitted.length >= this.free;
    const claims = admitted.map(({ session, crashes }) => this.take(session, crashes));
    if (!this.isCrowded) for (const resume of this.waiting.splice(0)) resume();
    await Promise.all(claims);
  }

  private async renew(): Promise<void> {
    this.stalls.tick();
    await this.parts.store.leases.heartbeat();
    const journals = this.drivers().map((driver) => driver.journal);
    if (journals.length === 0) return;
    const cursors = journals.map((journal) => journal.folded.cursor);
    const lastSeqs = await this.parts.store.leases.renew(journals.map((journal) => journal.lease));
    for (const [i, journal] of journals.entries()) {
      const lastSeq = lastSeqs.get(journal.lease.session);
      // A log that has become shorter was cut by a failover.
      if (lastSeq === undefined || lastSeq < (cursors[i] ?? 0)) journal.lose();
      else journal.catchUpSoon(lastSeq);
    }
  }
}
