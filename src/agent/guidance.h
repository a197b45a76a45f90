/* What a project tells an agent: its AGENTS.md, and skills, which are folders with a SKILL.md. Only
 * a skill's name and description go in the system prompt; the model reads the rest if it needs to.
 * All of it is read inside the sandbox, and is the sandbox's word. */
#pragma once
#include "agent/spec.h"
#include "agent/turn.h"

#define SKILL_FILE "SKILL.md"

/* `cleanup(guidance_done) struct guidance guidance = { 0 };` */
struct guidance {
    struct buf prompt; /* to follow the system prompt; empty if there is nothing to say */
    json_t *skills;    /* NULL, or the folder of each, by name */
};

spec_checker guidance_check_skills; /* for `skills` */

/* Reads /workspace, and the spec's `skills`, cloning those that the sandbox does not have yet. It
 * stores nothing and may be done again, so it needs no stage. */
must_check int guidance_load(struct turn *turn, struct guidance *ret, struct error *err);

void guidance_done(struct guidance *guidance);
