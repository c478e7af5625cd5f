import { z } from 'zod';
import { ModelId } from './agents.js';
import { Time } from './common.js';

const Label = z.string().min(1).max(200);

export const TenantFields = z.strictObject({ name: Label });
export type TenantFields = z.infer<typeof TenantFields>;

export const Tenant = z.object({ id: z.string(), ...TenantFields.shape, created_at: Time }).meta({ id: 'Tenant' });
export type Tenant = z.infer<typeof Tenant>;

export const CreateKey = z.strictObject({ name: Label }).partial();
export type CreateKey = z.infer<typeof CreateKey>;

export const Key = z
  .object({ id: z.string(), tenant_id: z.string(), name: z.string().nullable(), created_at: Time })
  .meta({ id: 'Key' });
export type Key = z.infer<typeof Key>;

export const NewKey = Key.extend({ key: z.string().describe('Shown once, and stored only as a hash') });
export type NewKey = z.infer<typeof NewKey>;

export const TenantSettings = z
  .strictObject({
    rules: z.string().max(100_000).nullable().describe("Text for every agent's prompt"),
    default_model: ModelId.nullable(),
  })
  .meta({ id: 'Settings' });
export type TenantSettings = z.infer<typeof TenantSettings>;
