// Draws each chart of the report once it has a size: a trip's charts wait until it is opened.

const pending = new ResizeObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.contentRect.width)) {
    pending.unobserve(target);
    requestAnimationFrame(() => {
      const spec = JSON.parse(target.dataset.chart);
      const draw = chart(target, spec);
      draw(spec.x, spec.ys, spec.marks);
      zoomable(draw.plot);
    });
  }
});
document.querySelectorAll("[data-chart]").forEach((element) => pending.observe(element));
