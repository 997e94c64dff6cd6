export class Terminal {
  constructor(options: { fontFamily: string; fontSize: number; scrollback: number; theme: { background: string; foreground: string } });
  readonly rows: number;
  readonly cols: number;
  loadAddon(addon: object): void;
  open(parent: HTMLElement): void;
  focus(): void;
  reset(): void;
  write(data: Uint8Array): void;
  onData(listener: (text: string) => void): void;
  onBinary(listener: (bytes: string) => void): void;
  onResize(listener: () => void): void;
  attachCustomKeyEventHandler(handler: (event: KeyboardEvent) => boolean): void;
}
