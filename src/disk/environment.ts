/** An environment variable, where blank means unset. */
export function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}
