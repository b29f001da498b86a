/* The record, and the test's settings. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "stand_in.h"

static char text[1 << 16];
static size_t used;

void say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	used += vsnprintf(text + used, sizeof text - used, format, arguments);
	va_end(arguments);
	if (used >= sizeof text)
		abort();
}

/* The lines since the last call. They last until the next one is recorded. */
const char *stand_in_take(void)
{
	text[used] = 0;
	used = 0;
	return text;
}

void say_flags(const char *label, uint64_t bits, const struct flag *flags)
{
	const char *separator = "=";
	if (bits)
		say(" %s", label);
	for (; flags->bit; flags++) {
		if (bits & flags->bit) {
			say("%s%s", separator, flags->name);
			separator = "|";
			bits &= ~flags->bit;
		}
	}
	if (bits)
		say("%s%#" PRIx64, separator, bits);
}

void say_send_flags(unsigned bits)
{
	static const struct flag flags[] = {
		FLAG(IBV_SEND_, FENCE), FLAG(IBV_SEND_, SIGNALED), FLAG(IBV_SEND_, INLINE), {0}};
	say_flags("flags", bits, flags);
}

void say_segments(const struct ibv_sge *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		say(" [%#" PRIx64 "+%u key=%u]", list[i].addr, list[i].length, list[i].lkey);
}

static struct {
	char *name;
	int value;
} settings[64];
static size_t setting_count;

void stand_in_set(const char *name, int value)
{
	if (setting_count == 64)
		abort();
	settings[setting_count].name = strdup(name);
	settings[setting_count++].value = value;
}

int setting(const char *name)
{
	for (size_t i = setting_count; i--;)
		if (!strcmp(settings[i].name, name))
			return settings[i].value;
	return 0;
}
