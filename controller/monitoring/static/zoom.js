// Zooming a chart by a sideways drag. uPlot's own takes only a mouse, and shows no way back.

const LEAST_DRAG_PX = 8;
const LEAST_POINTS = 4;

function zoomable(plot) {
  const { over } = plot;
  const back = Object.assign(document.createElement("button"), { textContent: "Zoom out", hidden: true });
  plot.root.append(back);
  const show = (first, last) => {
    const x = plot.data[0];
    back.hidden = first <= 0 && last >= x.length - 1;
    plot.setScale("x", { min: x[Math.max(first, 0)], max: x[Math.min(last, x.length - 1)] });
  };
  back.onclick = () => show(0, Infinity);

  let from = null;
  const place = (event) => Math.min(Math.max(event.clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  const select = (a, b) => plot.setSelect({ left: Math.min(a, b), width: Math.abs(a - b), top: 0, height: over.clientHeight }, false);
  over.onpointerdown = (event) => {
    from = place(event);
    over.setPointerCapture(event.pointerId);
  };
  over.onpointermove = (event) => from === null || select(from, place(event));
  over.onpointercancel = () => {
    from = null;
    select(0, 0);
  };
  over.onpointerup = (event) => {
    const { left, width } = plot.select;
    over.onpointercancel();
    if (width < LEAST_DRAG_PX) return;
    const [first, last] = [left, left + width].map((px) => plot.posToIdx(px));
    const more = Math.max(0, Math.ceil((LEAST_POINTS - (last - first)) / 2));
    show(first - more, last + more);
  };
  over.ondblclick = back.onclick;
}
