/**
 * The same bytes, holding no memory but their own. Node cuts small buffers from larger ones, and a slice keeps the
 * whole alive, so a cache that counts lengths must keep only these.
 */
export function standalone(bytes: Buffer): Buffer {
  if (bytes.length === bytes.buffer.byteLength) return bytes;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  bytes.copy(copy);
  return copy;
}
