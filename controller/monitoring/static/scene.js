// Draws the plant inside its envelope. Angles come as the charts show them, but for the cab's.

const radians = (degrees) => (degrees * Math.PI) / 180;

function stroke(ctx, name, width, points, dashes = []) {
  ctx.beginPath();
  points.forEach(([x, y]) => ctx.lineTo(x, y));
  Object.assign(ctx, { strokeStyle: colour(name), lineWidth: width });
  ctx.setLineDash(dashes);
  ctx.stroke();
}

// The track is to scale. The pole is not, so that a lean is visible on any rig.
function drawCartPole(ctx, width, height, profile, now) {
  const { limits, cart } = profile;
  const perMetre = (width / 2 - 40) / cart.end_stop_m;
  const across = (metres) => width / 2 + metres * perMetre;
  const [rail, length, x] = [height / 2, height / 2 - 4, across(now.x)];
  const tip = (angle) => [x + length * Math.sin(angle), rail - length * Math.cos(angle)];
  const [limit, theta] = [limits.angle_deg, now.theta].map(radians);

  ctx.fillStyle = `${colour("good")}22`;
  ctx.fillRect(across(-limits.travel_m), rail - 12, 2 * limits.travel_m * perMetre, 24);
  stroke(ctx, "dim", 2, [[across(-cart.end_stop_m), rail], [across(cart.end_stop_m), rail]]);
  ctx.fillStyle = colour("dim");
  for (const side of [-1, 1]) {
    const [stop, edge] = [across(side * cart.end_stop_m), across(side * limits.travel_m)];
    stroke(ctx, "dim", 4, [[stop, rail - 12], [stop, rail + 12]]);
    stroke(ctx, "bad", 1, [[edge, rail - 24], [edge, rail + 24]], [5, 4]);
    ctx.fillText(`${side * limits.travel_m} m`, edge, rail + 39);
  }
  if (now.x == null) return;
  if (now.target) {
    const aim = across(now.target);
    stroke(ctx, "s1", 2, [[aim, rail + 24], [aim, rail + 46]]);
    ctx.fillText("target", aim, rail + 60);
  }
  ctx.fillStyle = `${colour("good")}22`;
  ctx.beginPath();
  ctx.moveTo(x, rail);
  ctx.arc(x, rail, length, -Math.PI / 2 - limit, -Math.PI / 2 + limit);
  ctx.fill();
  ctx.fillStyle = colour(Math.abs(now.x) > limits.travel_m ? "bad" : "ink");
  ctx.fillRect(x - 22, rail - 9, 44, 18);
  const tone = now.swinging ? "s3" : Math.abs(theta) > limit ? "s5" : "s0";
  stroke(ctx, tone, 5, [[x, rail], tip(theta)]);
  const push = (70 * now.force) / limits.force_n;
  stroke(ctx, "s2", 4, [[x, rail + 18], [x + push, rail + 18]]);
}

const YARD_M = { length: 125, width: 130 };

function drawTruck(ctx, width, height, profile, now) {
  const perMetre = Math.min(width / YARD_M.length, height / YARD_M.width);
  const left = (width - YARD_M.length * perMetre) / 2;
  const place = ([x, y]) => [left + x * perMetre, height / 2 - y * perMetre];
  const ahead = ([x, y], angle, metres) => [x + metres * Math.cos(angle), y + metres * Math.sin(angle)];
  const rear = [now.x, now.y];
  const hitch = ahead(rear, radians(now.trailer), profile.trailer_m);

  ctx.fillStyle = `${colour("good")}22`;
  ctx.fillRect(left, 0, YARD_M.length * perMetre, height);
  stroke(ctx, "dim", 2, [[left, 0], [left, height]]);
  stroke(ctx, "good", 6, [place([0, -4]), place([0, 4])]);
  if (now.x == null) return;
  stroke(ctx, "s0", 4 * perMetre, [rear, hitch].map(place));
  stroke(ctx, "ink", 4 * perMetre, [hitch, ahead(hitch, now.cab, profile.cab_m)].map(place));
}

function drawScene(canvas, profile, now) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const ctx = canvas.getContext("2d");
  ctx.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(ctx, { textAlign: "center", font: "12px system-ui" });
  (profile.kind === "truck" ? drawTruck : drawCartPole)(ctx, width, height, profile, now);
  if (now.x != null) return;
  Object.assign(ctx, { fillStyle: colour("dim"), font: "15px system-ui" });
  ctx.fillText("No sample is arriving", width / 2, height / 4);
}
