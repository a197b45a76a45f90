#include "agent/meter.h"

int64_t meter_read(struct agent_meter *meter, struct sandbox *sandbox)
{
    if (!sandbox)
        return 0;
    int64_t before = meter_cpu_ms(meter);
    struct tally more = sandbox_take_tally(sandbox);
    meter->used.cpu_us += more.cpu_us;
    meter->used.memory_kib_ms += more.memory_kib_ms;
    return meter_cpu_ms(meter) - before;
}

int64_t meter_cpu_ms(const struct agent_meter *meter)
{
    return (int64_t)(meter->used.cpu_us / 1000);
}

double meter_memory_mb_s(const struct agent_meter *meter)
{
    uint64_t mib_ms = meter->used.memory_kib_ms / KIB;
    return (double)mib_ms / 1000;
}
