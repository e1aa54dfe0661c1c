/* QEMU loads the whole image into RAM, and keeps the device tree far above these 16 MiB. */
MEMORY {
    RAM : ORIGIN = 0x80000000, LENGTH = 16M - 256K
    STACK : ORIGIN = ORIGIN(RAM) + LENGTH(RAM), LENGTH = 256K
}

REGION_ALIAS("REGION_TEXT", RAM);
REGION_ALIAS("REGION_RODATA", RAM);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", STACK);

/* A second core, if there is one, has half of the stack. */
_max_hart_id = 1;
_hart_stack_size = 128K;
