/** What a run costs at the operator's prices. bothy has none of its own. */
import { createContext } from "preact";
import type { Usage } from "./shapes";

export interface Prices {
  currency: string | null;
  cpu_hour: number | null;
  memory_gib_hour: number | null;
  models: Record<string, { input: number; output: number; cache_read?: number | null }>;
}

export const PricesContext = createContext<Prices | undefined>(undefined);

/** Undefined if the model has no price. */
export function tokenCost(
  prices: Prices | undefined,
  model: string,
  use: Usage,
): number | undefined {
  const price = prices && Object.hasOwn(prices.models, model) && prices.models[model];
  if (!price) return undefined;
  const cached = use.cached_tokens ?? 0;
  const input =
    (use.input_tokens - cached) * price.input + cached * (price.cache_read ?? price.input);
  return (input + use.output_tokens * price.output) / 1e6;
}

export function machineCost(prices: Prices, use: { cpu_ms: number; memory_mb_s: number }): number {
  const cpu = (use.cpu_ms / 1000) * (prices.cpu_hour ?? 0);
  return (cpu + (use.memory_mb_s / 1024) * (prices.memory_gib_hour ?? 0)) / 3600;
}

export function compact(n: number): string {
  return n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}
